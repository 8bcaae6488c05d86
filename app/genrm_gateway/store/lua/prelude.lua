-- Runs before every script. It holds the key layout and the only code that changes a cohort's state.
--
--   collecting --> evaluating --> completed
--        |           |    ^
--        |           |    | retry, if the kind is judge_failed
--        +-----------+--> failed
--        +-----------+--> superseded
--
-- Only a group's newest attempt can change, so it alone has a hash of its own. A replaced attempt is frozen into
-- the group's history. Times are microseconds, from Redis's clock. It needs nothing newer than Redis 6.0.
--
-- A group's keys, which expire together:
--   cohort:ID     hash    the newest attempt: the fields of `load`, and slot:INDEX -> fingerprint
--   texts:ID      hash    prompt, rules, and INDEX -> answer; dropped once they cannot be judged any more
--   verdicts:ID   hash    FIRST:SECOND:PASS -> comparison
--   history:ID    hash    cohort:ATTEMPT and verdicts:ATTEMPT -> those two hashes of a replaced attempt, as JSON
-- The namespace's keys, which outlive every group that they name:
--   deadlines     zset    ID by deadline, while unfinished
--   queue         zset    ID by age, while there is judging to do and nobody holds the lease
--   leases        zset    ID by the end of its lease
--   cohorts       zset    ATTEMPT:ID by age; state:STATE is the same for one state
--   expiry        zset    ATTEMPT:ID by the time to look whether it is gone
--   activity      hash    when the judge last answered, and each process's last claim
--   health:N      hash    counts of what the judge did in one period
--   deleted:ID, reset     hash    markers that tell a waiter why its slot is gone
--   format        string  the version of this layout; the one key that never expires
--
-- FORMAT   the layout's version, set by scripts.py
-- KEYS[1]  the format key; all other keys share its prefix, and so its hash slot
-- ARGV[1]  '1' to report finished cohorts with their texts; the script's own arguments follow
-- Reply    {outcome, cohorts that finished in this step, the script's own values...}

local STATES = {'collecting', 'evaluating', 'completed', 'failed', 'superseded'}
local HEALTH_PERIOD, HEALTH_PERIODS = 600e6, 7

local call = redis.call
local prefix = string.sub(KEYS[1], 1, -#'format' - 1)
local stored_format = call('GET', KEYS[1])
if stored_format and stored_format ~= FORMAT then
  return redis.error_reply('FORMAT ' .. stored_format)
end

local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local finished = {}

-- Lua prints 14 digits at most, and a time has 16.
local function digits(number) return string.format('%d', number) end

local function reply(outcome, ...) return {outcome, finished, ...} end

local function publish(event, id) call('PUBLISH', prefix .. 'events', event .. ' ' .. id) end

-- A full Redis refuses a script's first write if it needs memory, and none after that. Steps that lead to a verdict
-- being kept or memory being freed start with this write, which needs none.
local function proceed_when_full() call('DEL', prefix .. 'nothing') end

local function keys_of(id)
  return prefix .. 'cohort:' .. id, prefix .. 'texts:' .. id, prefix .. 'verdicts:' .. id, prefix .. 'history:' .. id
end

-- A group's newest attempt. `state` is false if there is none. The hash also holds, for the gateway to read:
-- derived, model, collected, finished, kind, reason and result; and for retry.lua, retry.
local function load(id)
  local key, texts, verdicts, history = keys_of(id)
  local f = call('HMGET', key, 'state', 'attempt', 'declared', 'prompt', 'size', 'count', 'judge_from', 'created',
    'started', 'deadline', 'evaluation_timeout', 'ttl', 'lease', 'request')
  return {
    id = id, key = key, texts = texts, verdicts = verdicts, history = history,
    state = f[1], attempt = f[2], declared = f[3], prompt = f[4], size = tonumber(f[5]), count = tonumber(f[6]),
    judge_from = tonumber(f[7]), created = f[8], started = f[9], deadline = tonumber(f[10]),
    evaluation_timeout = tonumber(f[11]), ttl = tonumber(f[12]), lease = f[13], request = f[14],
  }
end

local function member(c) return c.attempt .. ':' .. c.id end
local function snapshot(c) return call('HGETALL', c.key) end
local function unfinished(c) return c.state == 'collecting' or c.state == 'evaluating' end
local function holds(c, token) return unfinished(c) and c.lease == token end

-- The 'cohort' or 'verdicts' hash of any attempt; empty if there is no such attempt.
local function read_attempt(c, part, attempt)
  if attempt == c.attempt then return call('HGETALL', part == 'cohort' and c.key or c.verdicts) end
  return cjson.decode(call('HGET', c.history, part .. ':' .. attempt) or '[]')
end

local function all_attempts(c)
  local attempts = {c.attempt or nil}
  for _, field in ipairs(call('HKEYS', c.history)) do
    attempts[#attempts + 1] = string.match(field, '^cohort:(.*)')
  end
  return attempts
end

-- A time later than every cohort's creation. It orders cohorts and markers even if the clock steps back.
local function next_moment()
  local newest = call('ZREVRANGE', prefix .. 'cohorts', 0, 0, 'WITHSCORES')[2]
  return digits(math.max(now, newest and newest + 1 or 0))
end

local function expire_at(time_us, ...)
  local at = digits(time_us / 1000 + 1)
  for _, key in ipairs({...}) do call('PEXPIREAT', key, at) end
end

-- Make the namespace's keys last at least as long as this group.
local function keep_indexes(expires, ...)
  local needed = (expires - now) / 1000
  for _, name in ipairs({...}) do
    local left = call('PTTL', prefix .. name)
    if left ~= -2 and left < needed then expire_at(expires, prefix .. name) end
  end
end

local function keep(c, expires)
  expire_at(expires, c.key, c.texts, c.verdicts, c.history)
  call('ZADD', prefix .. 'expiry', digits(expires), member(c))
  keep_indexes(expires, 'deadlines', 'queue', 'leases', 'cohorts', 'expiry', 'state:' .. c.state)
end

local function set_deadline(c, deadline)
  c.deadline = deadline
  call('HSET', c.key, 'deadline', digits(deadline))
  call('ZADD', prefix .. 'deadlines', digits(deadline), c.id)
  keep(c, deadline + c.ttl)
end

local function set_state(c, state)
  if c.state then call('ZREM', prefix .. 'state:' .. c.state, member(c)) end
  c.state = state
  call('HSET', c.key, 'state', state)
  call('ZADD', prefix .. 'state:' .. state, c.created, member(c))
end

local function unschedule(id)
  for _, name in ipairs({'deadlines', 'queue', 'leases'}) do call('ZREM', prefix .. name, id) end
end

local function unlist(entry)
  call('ZREM', prefix .. 'cohorts', entry)
  call('ZREM', prefix .. 'expiry', entry)
  for _, state in ipairs(STATES) do call('ZREM', prefix .. 'state:' .. state, entry) end
end

local function enqueue(c)
  call('ZREM', prefix .. 'leases', c.id)
  if call('ZADD', prefix .. 'queue', c.created, c.id) == 1 then publish('work', c.id) end
  keep_indexes(c.deadline + c.ttl, 'queue')
end

local function extend_lease(c, duration)
  call('ZREM', prefix .. 'queue', c.id)
  call('ZADD', prefix .. 'leases', digits(now + duration), c.id)
  keep_indexes(c.deadline + c.ttl, 'leases')
end

local function start_evaluating(c)
  set_state(c, 'evaluating')
  call('HSET', c.key, 'collected', digits(now))
  set_deadline(c, now + c.evaluation_timeout)
end

-- `kind` names a failure. The remaining arguments are fields to store with the outcome.
local function finish(c, state, kind, ...)
  unschedule(c.id)
  set_state(c, state)
  call('HSET', c.key, 'finished', digits(now), 'kind', kind or '', ...)
  call('HDEL', c.key, 'deadline')
  local audited = ARGV[1] == '1'
  finished[#finished + 1] = {
    c.id, snapshot(c), audited and call('HGETALL', c.texts) or {}, audited and call('HGETALL', c.verdicts) or {},
  }
  if kind ~= 'judge_failed' then call('UNLINK', c.texts) end
  keep(c, now + c.ttl)
  publish('finished', c.id)
end

local function time_out_if_late(c)
  if c.state == 'collecting' and c.deadline <= now then finish(c, 'failed', 'collection_timeout') end
end

local function erase(c)
  unschedule(c.id)
  for _, attempt in ipairs(all_attempts(c)) do unlist(attempt .. ':' .. c.id) end
  call('UNLINK', c.key, c.texts, c.verdicts, c.history)
end

local function forget(c, reason)
  if unfinished(c) then finish(c, 'failed', 'cancelled', 'reason', reason) end
  erase(c)
end

local function health_key(periods_ago)
  return prefix .. 'health:' .. digits(math.floor(now / HEALTH_PERIOD) - periods_ago)
end
