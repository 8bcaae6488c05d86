-- Give a cohort its judge model, unless it has one. Every holder of its lease then asks the same model.
--
-- @arg id
-- @arg token
-- @arg model
--
-- Values: the cohort's model.
-- Outcomes: fixed, lost

local c = load(args.id)
if not holds(c, args.token) then return reply('lost') end

proceed_when_full()
if call('HGET', c.key, 'model') == '' then call('HSET', c.key, 'model', args.model) end
return reply('fixed', call('HGET', c.key, 'model'))
