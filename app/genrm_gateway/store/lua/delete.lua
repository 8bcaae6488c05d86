-- Cancel and forget a group, and leave a marker for its waiters.
--
-- @arg id
-- @arg request     a random token: a repeat of this call must not delete a group that was sent again since
-- @arg ttl         how long the marker stays
--
-- Outcomes: deleted

local marker = prefix .. 'deleted:' .. args.id
if call('HGET', marker, 'request') ~= args.request then
  proceed_when_full()
  call('HSET', marker, 'at', next_moment('cohorts'), 'request', args.request)
  expire_at(now + args.ttl, marker)
  forget(load(args.id), 'The group was deleted.')
end
return reply('deleted')
