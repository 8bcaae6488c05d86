-- Store one comparison, if both slots still hold the answers that it was made on.
--
-- id, token
-- pair, comparison
-- first, first_fingerprint, second, second_fingerprint     the baseline's fingerprint is ''
--
-- Outcomes: recorded, lost

local id, token, pair, comparison, first, first_fingerprint, second, second_fingerprint = unpack(ARGV, 2)
local key, _, verdicts = keys_of(id)
local f = call('HMGET', key, 'lease', 'deadline', 'ttl', 'slot:' .. first, 'slot:' .. second)
local still_held = f[1] == token and f[2] -- only an unfinished cohort has a deadline
if not still_held or (f[4] or '') ~= first_fingerprint or (f[5] or '') ~= second_fingerprint then
  return reply('lost')
end

proceed_when_full()
call('HSET', verdicts, pair, comparison)
expire_at(f[2] + f[3], verdicts)
return reply('recorded')
