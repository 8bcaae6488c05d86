-- Read one cohort.
--
-- @reads_only
-- @arg id
-- @arg attempt
-- @arg with_judgments     '1' or '0'
--
-- Values: the cohort (empty if unknown), its judgments, the time of the last delete or reset that covered the
-- group, and the time now.
-- Outcomes: read

local c = load(args.id)
local deleted = call('HGET', prefix .. 'deleted:' .. args.id, 'at') or 0
local reset = call('HGET', prefix .. 'reset', 'at') or 0
local judgments = args.with_judgments == '1' and read_attempt(c, 'verdicts', args.attempt) or {}
return reply('read', read_attempt(c, 'cohort', args.attempt), judgments, digits(math.max(deleted, reset)), digits(now))
