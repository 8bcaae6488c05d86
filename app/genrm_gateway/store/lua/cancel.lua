-- Fail an unfinished cohort as cancelled.
--
-- id, attempt
-- request     a random token, by which a repeat of this call is known
--
-- Values: the cohort and its verdicts.
-- Outcomes: done, wrong_state

local id, attempt, request = unpack(ARGV, 2)
local c = load(id)
if c.attempt == attempt and unfinished(c) then
  proceed_when_full()
  finish(c, 'failed', 'cancelled', 'reason', 'The cohort was cancelled.', 'request', request)
  c.request = request
end
local outcome = c.request == request and 'done' or 'wrong_state'
return reply(outcome, read_attempt(c, 'cohort', attempt), read_attempt(c, 'verdicts', attempt))
