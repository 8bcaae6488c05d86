-- Leave a cohort that this gateway cannot read to others. If none takes it, it fails at its deadline.
--
-- @arg id
-- @arg token
-- @arg claimer     as in claim.lua, which will not give it this cohort again
-- @arg reason
--
-- Outcomes: declined, lost

local c = load(args.id)
if not holds(c, args.token) then return reply('lost') end

call('HDEL', c.key, 'lease')
call('HSET', c.key, 'declined', args.reason, 'declined_by:' .. args.claimer, args.reason)
add_note('cohort_declined', c.profile, args.reason, c.ttl)
enqueue(c)
return reply('declined')
