-- Undo `begin`: the judge has turned every call away, so the cohort counts as queued since it became complete.
--
-- id, token
--
-- Outcomes: postponed, lost

local id, token = unpack(ARGV, 2)
local c = load(id)
if not holds(c, token) then return reply('lost') end

if c.started then
  call('HDEL', c.key, 'started')
  set_deadline(c, call('HGET', c.key, 'collected') + c.evaluation_timeout)
end
return reply('postponed')
