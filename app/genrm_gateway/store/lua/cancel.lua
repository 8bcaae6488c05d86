-- Fail an unfinished cohort as cancelled.
--
-- @arg id
-- @arg attempt
-- @arg request     a random token, by which a repeat of this call is known
--
-- Values: the cohort and its judgments.
-- Outcomes: done, wrong_state

local c = load(args.id)
if c.attempt == args.attempt and unfinished(c) then
  proceed_when_full()
  finish(c, 'failed', 'cancelled', 'reason', 'The cohort was cancelled.', 'request', args.request)
  c.request = args.request
end
local outcome = c.request == args.request and 'done' or 'wrong_state'
return reply(outcome, read_attempt(c, 'cohort', args.attempt), read_attempt(c, 'verdicts', args.attempt))
