-- Store one of the judge's replies with the cohort's texts, unless they are too large to be kept anyway.
--
-- @arg id
-- @arg token
-- @arg name      unique among the cohort's replies
-- @arg text
--
-- Outcomes: kept, too_large, lost

local c, field = load(args.id), 'reply:' .. args.name
if not holds(c, args.token) then return reply('lost') end
if not c.bytes then return reply('too_large') end -- the texts of a format 1 cohort were never measured

if call('HEXISTS', c.texts, field) == 0 then
  local bytes = call('HINCRBY', c.key, 'bytes', digits(memory_for(args.text)))
  if bytes > tonumber(args.keep_bytes) then return reply('too_large') end
  call('HSET', c.texts, field, args.text)
  expire_at(c.deadline + c.ttl, c.texts)
end
return reply('kept')
