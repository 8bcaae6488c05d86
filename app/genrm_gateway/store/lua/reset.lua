-- Leave a marker for all waiters, then cancel and forget some of the groups from before it.
-- A long script would stall every other caller, so the gateway repeats this one until none is left.
--
-- request     a random token, the same in each repeat
-- ttl         how long the marker stays
-- before      the marker's time, from the first call's reply; '' in the first call
--
-- Values: the marker's time.
-- Outcomes: reset, more

local request, ttl, before = unpack(ARGV, 2)
local AT_MOST = 200
local marker = prefix .. 'reset'

proceed_when_full()
if before == '' then
  if call('HGET', marker, 'request') ~= request then
    call('HSET', marker, 'at', next_moment(), 'request', request)
    expire_at(now + ttl, marker)
    for periods_ago = 0, HEALTH_PERIODS - 1 do call('DEL', health_key(periods_ago)) end
  end
  before = call('HGET', marker, 'at')
end

local entries = call('ZRANGEBYSCORE', prefix .. 'cohorts', '-inf', '(' .. before, 'LIMIT', 0, AT_MOST)
for _, entry in ipairs(entries) do
  forget(load(string.match(entry, '^%d+:(.*)')), 'The gateway was reset.')
  unlist(entry)
end
return reply(#entries == AT_MOST and 'more' or 'reset', before)
