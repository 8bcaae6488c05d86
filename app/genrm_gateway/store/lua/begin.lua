-- Note a cohort's first judge call: fix its model, and once it is complete, start the evaluation deadline.
--
-- id, token
-- model     used only if the cohort has none yet
--
-- Values: the cohort's model.
-- Outcomes: begun, lost

local id, token, model = unpack(ARGV, 2)
local c = load(id)
if not holds(c, token) then return reply('lost') end

proceed_when_full()
if call('HGET', c.key, 'model') == '' then call('HSET', c.key, 'model', model) end
if c.state == 'evaluating' and not c.started then
  call('HSET', c.key, 'started', digits(now))
  set_deadline(c, now + c.evaluation_timeout)
end
return reply('begun', call('HGET', c.key, 'model'))
