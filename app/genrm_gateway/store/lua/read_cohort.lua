-- Read one cohort.
--
-- id, attempt
-- with_verdicts     '1' or '0'
--
-- Values: the cohort (empty if unknown), its verdicts, the time of the last delete or reset that covered the
-- group, and the time now.
-- Outcomes: read

local id, attempt, with_verdicts = unpack(ARGV, 2)
local c = load(id)
local deleted = call('HGET', prefix .. 'deleted:' .. id, 'at') or 0
local reset = call('HGET', prefix .. 'reset', 'at') or 0
return reply('read', read_attempt(c, 'cohort', attempt),
  with_verdicts == '1' and read_attempt(c, 'verdicts', attempt) or {}, digits(math.max(deleted, reset)), digits(now))
