-- Read every attempt of a group.
--
-- id
--
-- Values: for each attempt, in no order, the cohort and its verdicts.
-- Outcomes: read

local c, attempts = load(ARGV[2]), {}
for i, attempt in ipairs(all_attempts(c)) do
  attempts[i] = {read_attempt(c, 'cohort', attempt), read_attempt(c, 'verdicts', attempt)}
end
return reply('read', attempts)
