-- Cancel and forget a group, and leave a marker for its waiters.
--
-- id
-- request     a random token: a repeat of this call must not delete a group that was sent again since
-- ttl         how long the marker stays
--
-- Outcomes: deleted

local id, request, ttl = unpack(ARGV, 2)
local c, marker = load(id), prefix .. 'deleted:' .. id
if call('HGET', marker, 'request') ~= request then
  proceed_when_full()
  call('HSET', marker, 'at', next_moment(), 'request', request)
  expire_at(now + ttl, marker)
  forget(c, 'The group was deleted.')
end
return reply('deleted')
