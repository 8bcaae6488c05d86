-- Act on whatever is due: deadlines, leases that ran out, and index entries of expired groups.
--
-- answered     '1' if the judge has answered this process since its last sweep
-- reclaim      '1' to queue cohorts whose lease ran out
--
-- Values: the length of the queue.
-- Outcomes: swept, more (there may be more that is due)

local answered, reclaim = unpack(ARGV, 2)
local AT_MOST = 200
local activity, outcome = prefix .. 'activity', 'swept'

local function due(name)
  local entries = call('ZRANGEBYSCORE', prefix .. name, '-inf', digits(now), 'LIMIT', 0, AT_MOST)
  if #entries == AT_MOST then outcome = 'more' end
  return ipairs(entries)
end

local function judge_is_late(c)
  local limit = 'cohort_evaluation_timeout_s (' .. c.evaluation_timeout / 1e6 .. ' s)'
  local last_answer = tonumber(call('HGET', activity, 'answered')) or 0
  if c.started then
    finish(c, 'failed', 'judge_failed', 'reason',
      'The judge did not finish this cohort within ' .. limit .. ' of its first call. Check the judge, then retry.')
  elseif last_answer + c.evaluation_timeout > now then -- only our own queue is slow
    set_deadline(c, last_answer + c.evaluation_timeout)
  else
    finish(c, 'failed', 'judge_failed', 'reason',
      'This cohort was queued for ' .. limit .. ', in which the judge answered no call. Check the judge, then retry.')
  end
end

proceed_when_full()
local busy_for = call('PTTL', prefix .. 'deadlines')
if busy_for == -2 then
  call('DEL', activity)
elseif answered == '1' then
  call('HSET', activity, 'answered', digits(now))
  keep_indexes(now + busy_for * 1000, 'activity')
end

for _, id in due('deadlines') do
  local c = load(id)
  if c.state == 'collecting' then
    time_out_if_late(c)
  elseif c.state == 'evaluating' then
    judge_is_late(c)
  else
    unschedule(id)
  end
end

if reclaim == '1' then
  for _, id in due('leases') do
    local c = load(id) -- the token stays, so a slow holder goes on unless another process claims the cohort first
    if unfinished(c) then enqueue(c) else unschedule(id) end
  end
end

for _, entry in due('expiry') do
  local attempt, id = string.match(entry, '^(%d+):(.*)')
  local c = load(id)
  if c.attempt == attempt or call('HEXISTS', c.history, 'cohort:' .. attempt) == 1 then
    call('ZADD', prefix .. 'expiry', digits(now + (call('PTTL', c.key) + 1) * 1000), entry)
  else
    unlist(entry)
  end
end

return reply(outcome, call('ZCARD', prefix .. 'queue'))
