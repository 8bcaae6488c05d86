-- Extend a lease, and store how its holder's evaluation deadline stands. cohorts/deadline.py has the rules.
--
-- @arg id
-- @arg token
-- @arg lease
-- @arg deadline_in     '' while that deadline does not run
-- @arg unused          how much of its time the cohort has not used, for whoever takes over
--
-- Values: the cohort.
-- Outcomes: renewed, lost

local c = load(args.id)
if not holds(c, args.token) then return reply('lost') end

call('HDEL', c.key, 'declined') -- the first write, which a full Redis allows
extend_lease(c, args.lease)
if c.state == 'evaluating' and args.deadline_in ~= '' then
  call('HSET', c.key, 'started', c.started or digits(now), 'unused', args.unused)
  set_deadline(c, now + args.deadline_in)
elseif c.started then -- the judge has turned every call away, so the cohort counts as queued again
  call('HDEL', c.key, 'started', 'unused')
  set_deadline(c, call('HGET', c.key, 'collected') + c.evaluation_timeout)
end
return reply('renewed', snapshot(c))
