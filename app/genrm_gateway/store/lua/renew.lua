-- Extend a lease, and fetch the answers that its holder lacks.
--
-- id, token, lease
-- known     one character a slot: '1' if the holder has that answer
--
-- Values: the cohort, and INDEX, answer, ... for each new answer.
-- Outcomes: renewed, lost

local id, token, lease, known = unpack(ARGV, 2)
local c = load(id)
if not holds(c, token) then return reply('lost') end

proceed_when_full()
extend_lease(c, lease)
local answers = {}
for position in string.gmatch(known, '()0') do
  local index = digits(position - 1)
  local answer = call('HGET', c.texts, index)
  if answer then
    answers[#answers + 1] = index
    answers[#answers + 1] = answer
  end
end
return reply('renewed', snapshot(c), answers)
