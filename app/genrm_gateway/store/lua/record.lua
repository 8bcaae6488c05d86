-- Store one judgment, if its slots still hold the answers that it was made on.
--
-- @arg id
-- @arg token
-- @arg field
-- @arg judgment
-- @arg slots     SLOT=FINGERPRINT for each answer that the judge was shown, with commas between them
--
-- Outcomes: recorded, lost

local key, _, verdicts = keys_of(args.id)
local lease, deadline, ttl = unpack(call('HMGET', key, 'lease', 'deadline', 'ttl'))
if lease ~= args.token or not deadline then return reply('lost') end -- only an unfinished cohort has a deadline
for slot, fingerprint in string.gmatch(args.slots, '(%d+)=([^,]*)') do
  if call('HGET', key, 'slot:' .. slot) ~= fingerprint then return reply('lost') end
end

proceed_when_full()
call('HSET', verdicts, args.field, args.judgment)
expire_at(deadline + ttl, verdicts)
return reply('recorded')
