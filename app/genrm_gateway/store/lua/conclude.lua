-- End a complete cohort's evaluation, with rewards or as judge_failed.
--
-- id, token
-- fingerprints     of all slots in order, joined: the answers that the holder judged
-- comparisons      how many the holder has recorded
-- result, reason   one of them is ''
-- health           JSON: counts to add to the judge's health
--
-- Outcomes: concluded, lost, gaps (Redis has lost comparisons: record them again)

local id, token, fingerprints, comparisons, result, reason, health = unpack(ARGV, 2)
local c = load(id)
if c.request == token then return reply('concluded') end
if not holds(c, token) then return reply('lost') end

local held = {}
for index = 0, c.size - 1 do held[index + 1] = call('HGET', c.key, 'slot:' .. index) or '' end
if table.concat(held) ~= fingerprints then return reply('lost') end
if call('HLEN', c.verdicts) < tonumber(comparisons) then return reply('gaps') end

proceed_when_full()
if result ~= '' then
  finish(c, 'completed', nil, 'result', result, 'request', token)
else
  finish(c, 'failed', 'judge_failed', 'reason', reason, 'request', token)
end
for name, count in pairs(cjson.decode(health)) do call('HINCRBY', health_key(0), name, count) end
expire_at(now + math.min(c.ttl, HEALTH_PERIOD * HEALTH_PERIODS), health_key(0))
return reply('concluded')
