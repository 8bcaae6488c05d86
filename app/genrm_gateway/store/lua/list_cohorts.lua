-- Read one page of cohorts.
--
-- state      '' for all
-- order      'newest' or 'oldest' first
-- cursor     the creation time to go on from, or ''
-- limit
--
-- Values: each cohort's id and fields, and the next cursor or ''.
-- Outcomes: read

local state, order, cursor, limit = unpack(ARGV, 2)
local command, from, to = 'ZREVRANGEBYSCORE', '+inf', '-inf'
if order == 'oldest' then command, from, to = 'ZRANGEBYSCORE', '-inf', '+inf' end
local index = prefix .. (state == '' and 'cohorts' or 'state:' .. state)
local entries = call(command, index, cursor == '' and from or '(' .. cursor, to, 'WITHSCORES', 'LIMIT', 0, limit + 1)

local cohorts = {}
for i = 1, math.min(#entries, 2 * limit), 2 do
  local attempt, id = string.match(entries[i], '^(%d+):(.*)')
  local fields = read_attempt(load(id), 'cohort', attempt)
  if #fields > 0 then cohorts[#cohorts + 1] = {id, fields} end
end
return reply('read', cohorts, #entries > 2 * limit and digits(entries[2 * limit]) or '')
