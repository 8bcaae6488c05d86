-- Put one row into its slot.
--
-- id, attempt, index, size     the row's identity
-- derived                      '1' if the id was derived: attempts then also count the runs of the same task
-- prompt_fingerprint, fingerprint, prompt, answer
-- rules, model, judge_from, collection_timeout, evaluation_timeout, ttl     kept from a cohort's first row;
--                              judging may start at judge_from rows
-- result                       for a cohort that needs no judge, else ''
--
-- Values: the attempt that the row belongs to, the time, and the cohort if it has finished or refused the row.
-- Outcomes: accepted, duplicate, failed, prompt_mismatch, stale_attempt, size_mismatch, slot_conflict

local id, attempt, index, size, derived, prompt_fingerprint, fingerprint, prompt, answer,
  rules, model, judge_from, collection_timeout, evaluation_timeout, ttl, result = unpack(ARGV, 2)
local declared, slot = attempt, 'slot:' .. index
local c = load(id)

local function respond(outcome, cohort)
  local waits = unfinished(c) and (outcome == 'accepted' or outcome == 'duplicate')
  return reply(outcome, attempt, digits(math.max(now, c.created)), cohort or waits and {} or snapshot(c))
end

local function field_of(fields, name)
  for i = 1, #fields, 2 do
    if fields[i] == name then return fields[i + 1] end
  end
end

local function open()
  call('SET', KEYS[1], FORMAT) -- the first write, so that a full Redis refuses the row before anything changes
  if c.state then
    if unfinished(c) then finish(c, 'superseded', nil) end
    call('HSET', c.history, 'cohort:' .. c.attempt, cjson.encode(snapshot(c)),
      'verdicts:' .. c.attempt, cjson.encode(call('HGETALL', c.verdicts)))
    call('UNLINK', c.key, c.texts, c.verdicts)
  else
    unschedule(id) -- an expired group of the same id may not have been swept yet
    unlist(attempt .. ':' .. id)
    call('UNLINK', c.texts, c.verdicts, c.history) -- an evicting Redis may have taken the cohort and left these
  end
  call('HSET', c.key, 'attempt', attempt, 'declared', declared, 'prompt', prompt_fingerprint, 'size', size,
    'derived', derived, 'count', 0, 'model', model, 'judge_from', judge_from, 'created', next_moment(),
    'evaluation_timeout', evaluation_timeout, 'ttl', ttl)
  call('HSET', c.texts, 'prompt', prompt, 'rules', rules)
  c = load(id)
  call('ZADD', prefix .. 'cohorts', c.created, member(c))
  set_state(c, 'collecting')
  set_deadline(c, now + collection_timeout)
end

local function fill_slot()
  c.count = c.count + 1
  call('HSET', c.key, slot, fingerprint, 'count', c.count)
  call('HSET', c.texts, index, answer)
  if result ~= '' and c.count == 1 and c.size == 1 then
    return finish(c, 'completed', nil, 'result', result)
  end
  if c.count == c.size then start_evaluating(c) end
  if c.lease then
    publish('row', id)
  elseif c.count >= c.judge_from then
    enqueue(c)
  end
end

if c.state then
  if c.prompt ~= prompt_fingerprint then return respond('prompt_mismatch') end
  local newest = derived == '1' and c.declared or c.attempt
  if tonumber(declared) < tonumber(newest) then return respond('stale_attempt') end
  time_out_if_late(c)
  local held = call('HGET', c.key, slot)
  local opens = declared ~= newest

  if derived == '1' then
    if not opens and held ~= fingerprint then
      -- A repeat from the run before must not take a slot among this run's answers.
      local before = digits(c.attempt - 1)
      local cohort = read_attempt(c, 'cohort', before)
      if field_of(cohort, slot) == fingerprint and field_of(cohort, 'declared') == declared then
        attempt = before
        return respond(field_of(cohort, 'state') == 'failed' and 'failed' or 'duplicate', cohort)
      end
      opens = not unfinished(c) and c.count == c.size
    end
    attempt = opens and digits(math.max(c.attempt + 1, declared)) or c.attempt
  end

  if opens then
    open()
  elseif tonumber(size) ~= c.size then
    return respond('size_mismatch')
  elseif c.state == 'failed' then
    return respond('failed')
  elseif held then
    return respond(held == fingerprint and 'duplicate' or 'slot_conflict')
  end
else
  open()
end

fill_slot()
return respond('accepted')
