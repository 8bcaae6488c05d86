-- Take the lease on the oldest queued cohorts.
--
-- process, token, lease     who asks, the new leases' random token, and their length
-- room                      about how many rows the process has room to judge
--
-- Values: for each cohort its id, fields, texts and verdicts, and how many are still queued. Asked again with the
-- same token, the same cohorts.
-- Outcomes: claimed

local process, token, lease, room = unpack(ARGV, 2)
local AT_MOST = 32
local activity, claims = prefix .. 'activity', {}

local function hand_over(c)
  extend_lease(c, lease)
  claims[#claims + 1] = {c.id, snapshot(c), call('HGETALL', c.texts), call('HGETALL', c.verdicts)}
end

proceed_when_full()
local last = cjson.decode(call('HGET', activity, 'claim:' .. process) or '[]')
if last[1] == token then
  for i = 2, #last do
    local c = load(last[i])
    if holds(c, token) then hand_over(c) end
  end
  return reply('claimed', claims, call('ZCARD', prefix .. 'queue'))
end

local receipt = {token}
room = tonumber(room)
for _, id in ipairs(call('ZRANGE', prefix .. 'queue', 0, AT_MOST - 1)) do
  if room <= 0 then break end
  local c = load(id)
  if unfinished(c) and call('HEXISTS', c.texts, 'prompt') == 0 then
    erase(c) -- an evicting Redis took its texts: its waiters find their slots gone, and submit them again
    publish('finished', id)
  elseif unfinished(c) then
    call('HSET', c.key, 'lease', token)
    hand_over(c)
    receipt[#receipt + 1] = id
    call('HSET', activity, 'claim:' .. process, cjson.encode(receipt))
    keep_indexes(c.deadline + c.ttl, 'activity')
    room = room - c.count
  else
    unschedule(id)
  end
end
return reply('claimed', claims, call('ZCARD', prefix .. 'queue'))
