-- Hand a lease back, so that another process can go on at once.
--
-- id, token
--
-- Outcomes: released, lost

local id, token = unpack(ARGV, 2)
local c = load(id)
if not holds(c, token) then return reply('lost') end

call('HDEL', c.key, 'lease')
enqueue(c)
return reply('released')
