-- Queue a group's newest attempt again, if it is judge_failed. Judgments that had no trouble are kept.
--
-- @arg id
-- @arg attempt
-- @arg request     a random token, by which a repeat of this call is known
--
-- Values: the cohort and its judgments.
-- Outcomes: done, wrong_state

local c = load(args.id)
local kind, last_retry = unpack(call('HMGET', c.key, 'kind', 'retry'))
if c.attempt == args.attempt and kind == 'judge_failed' and last_retry ~= args.request then
  call('HDEL', c.key, 'kind', 'reason', 'quote', 'finished', 'started', 'unused', 'declined', 'lease', 'request')
  call('HSET', c.key, 'retry', args.request)
  call('ZREM', prefix .. 'failures', entry_of(c))
  stop_keeping(entry_of(c))
  local judgments = call('HGETALL', c.verdicts)
  for i = 1, #judgments, 2 do
    if cjson.decode(judgments[i + 1]).trouble then call('HDEL', c.verdicts, judgments[i]) end
  end
  start_evaluating(c)
  enqueue(c)
  last_retry = args.request
end
local outcome = last_retry == args.request and 'done' or 'wrong_state'
return reply(outcome, read_attempt(c, 'cohort', args.attempt), read_attempt(c, 'verdicts', args.attempt))
