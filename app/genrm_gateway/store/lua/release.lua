-- Hand a lease back, so that another process can go on at once.
--
-- @arg id
-- @arg token
--
-- Outcomes: released, lost

local c = load(args.id)
if not holds(c, args.token) then return reply('lost') end

call('HDEL', c.key, 'lease')
enqueue(c)
return reply('released')
