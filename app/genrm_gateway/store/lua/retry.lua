-- Queue a group's newest attempt again, if it is judge_failed. Comparisons that had no trouble are kept.
--
-- id, attempt
-- request     a random token, by which a repeat of this call is known
--
-- Values: the cohort and its verdicts.
-- Outcomes: done, wrong_state

local id, attempt, request = unpack(ARGV, 2)
local c = load(id)
local kind, last_retry = unpack(call('HMGET', c.key, 'kind', 'retry'))
if c.attempt == attempt and kind == 'judge_failed' and last_retry ~= request then
  call('HDEL', c.key, 'kind', 'reason', 'finished', 'started', 'lease', 'request')
  call('HSET', c.key, 'retry', request)
  local verdicts = call('HGETALL', c.verdicts)
  for i = 1, #verdicts, 2 do
    if cjson.decode(verdicts[i + 1]).trouble then call('HDEL', c.verdicts, verdicts[i]) end
  end
  start_evaluating(c)
  enqueue(c)
  last_retry = request
end
local outcome = last_retry == request and 'done' or 'wrong_state'
return reply(outcome, read_attempt(c, 'cohort', attempt), read_attempt(c, 'verdicts', attempt))
