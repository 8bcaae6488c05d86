-- Count what the namespace holds, at a cost that does not grow with it.
--
-- Values: STATE, count, ...; the length of the queue; the judge's health in each recent period; the time now.
-- Outcomes: read

local counts, health = {}, {}
for _, state in ipairs(STATES) do
  counts[#counts + 1] = state
  counts[#counts + 1] = call('ZCARD', prefix .. 'state:' .. state)
end
for periods_ago = 0, HEALTH_PERIODS - 1 do health[#health + 1] = call('HGETALL', health_key(periods_ago)) end
return reply('read', counts, call('ZCARD', prefix .. 'queue'), health, digits(now))
