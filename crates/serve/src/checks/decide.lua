-- Decides requests of one check, each in one step, and remembers the answers. MemoryStore is its twin.
-- Times are Redis's, in epoch milliseconds.
--
-- KEYS[1]  the mark, for mark.lua. Then, for each request:
--   its answer: "fingerprint decided_at retry_at length", a space, its reason of that length, and its shadow reason
--   its keys of release 0.1, and those of its restrictions that lie in this slot
--   a sorted set for each tally. A sum has "time total amount" under the total so far, so that no request adds
--   anything up. Distinct values are under the time at which each was last allowed. Most sums have a lone entry,
--   and are then a string, which one command writes
-- ARGV[1]  the check, and ARGV[2] the requests, in JSON. See script.rs and wire.rs.
--
-- Returns whether a replica is online, the time, and then a letter and its details for each request.
local NEVER, MAX_TOTAL, REBASE_AT, MOST_TRIMMED = 2 ^ 53, 9e15, 4e15, 1000
local call, format, null = redis.call, string.format, cjson.null
local KEYS, tonumber, unpack = KEYS, tonumber, unpack
local check, shapes, details = cjson.decode(ARGV[1]), unpack(cjson.decode(ARGV[2]))
local tallies, facts = check.tallies, check.facts
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now_text = format('%d', now)

local function parse(entry)
  local time, total, amount = string.match(entry, '^(%d+) (%d+) (%d+)$')
  return tonumber(time), tonumber(total), tonumber(amount)
end

local function entry_at(key, rank)
  return call('ZRANGE', key, rank, rank)[1]
end

local function entry_of(time, total, amount)
  return format('%d %d %d', time, total, amount)
end

-- The oldest entry after `since`, and its rank. There is one. The search doubles its steps, and then halves them.
local function first_after(key, since)
  local lapsed, rank = -1, 0
  local entry = entry_at(key, '0')
  while entry and parse(entry) <= since do
    lapsed, rank = rank, 2 * rank + 1
    entry = entry_at(key, rank)
  end
  while rank - lapsed > 1 do
    local middle = math.floor((lapsed + rank) / 2)
    local found = entry_at(key, middle)
    if found and parse(found) <= since then
      lapsed = middle
    else
      rank, entry = middle, found
    end
  end
  return entry, rank
end

-- Each of these gives a window's result with this request, or false for null.

local function read_sum(tally, state, span)
  local own = state.own
  if not state.last_time or state.last_time + span <= now then
    return own or tally.kind == 'count' and 0
  end
  local first, rank = state.lone, 0
  if not first then
    first, rank = first_after(state.key, now - span)
  end
  local _, total, amount = parse(first)
  if span == tally.span then
    state.lapsed_total = total - amount
    if rank > 0 then
      call('ZREMRANGEBYRANK', state.key, 0, math.min(rank, MOST_TRIMMED) - 1)
    end
  end
  return state.last_total - (total - amount) + (own or 0)
end

local function read_distinct(_, state, span)
  local count = call('ZCOUNT', state.key, format('(%d', now - span), '+inf')
  if not state.own then
    return count
  end
  state.own_time = tonumber(call('ZSCORE', state.key, state.own)) or -NEVER
  return state.own_time + span > now and count or count + 1
end

-- The time of the entry that must lapse before the window is within `limit`. None if no wait is enough.
local function in_the_way(tally, state, limit)
  local is_distinct = tally.kind == 'distinct'
  local room = limit - (not state.own and 0 or is_distinct and 1 or state.own)
  if room < 0 then
    return nil
  elseif state.lone then
    return state.last_time
  elseif not is_distinct then
    return (parse(call('ZRANGEBYSCORE', state.key, format('%d', state.last_total - room), '+inf', 'LIMIT', '0', '1')[1]))
  end
  local function time_at(rank)
    return tonumber(call('ZRANGE', state.key, rank, rank, 'WITHSCORES')[2])
  end
  local time = time_at(-room - 1)
  return state.own_time and state.own_time >= time and time_at(-room - 2) or time
end

local function holds_until(test, readings, states)
  local kind = test[1]
  if kind == 'until' then
    return test[2]
  elseif kind == 'restricted' then
    return readings[test[2]]
  elseif kind == 'exceeds' then
    local result, limit, fact = readings[test[2]], test[3], facts[test[2]]
    if not result or result <= limit then
      return 0
    end
    local time = in_the_way(tallies[fact.tally], states[fact.tally], limit)
    return time and math.min(time + fact.span, NEVER) or NEVER
  end
  local choose, time = kind == 'all' and math.min or math.max, kind == 'all' and NEVER or 0
  for part = 2, #test do
    time = choose(time, holds_until(test[part], readings, states))
  end
  return time
end

-- Counts totals from the oldest entry again, so that they stay exact.
local function rebase(state)
  local entries = call('ZRANGEBYSCORE', state.key, format('%d', state.lapsed_total), '+inf')
  call('DEL', state.key)
  for _, entry in ipairs(entries) do
    local time, total, amount = parse(entry)
    if total - amount >= state.lapsed_total then
      call('ZADD', state.key, format('%d', total - state.lapsed_total), entry_of(time, total - state.lapsed_total, amount))
    end
  end
  state.last_total = state.last_total - state.lapsed_total
end

local function replace_all(tally, state, entry)
  if tally.lifetime then
    call('SET', state.key, entry, 'PX', tally.lifetime)
  else
    call('SET', state.key, entry)
  end
end

local function append(state)
  if state.lone then
    call('DEL', state.key)
    call('ZADD', state.key, format('%d', state.last_total), state.lone)
  elseif state.last_total > REBASE_AT and 2 * state.lapsed_total >= state.last_total then
    rebase(state)
  end
  local total = state.last_total + state.own
  call('ZADD', state.key, format('%d', total), entry_of(math.max(now, state.last_time), total, state.own))
end

local function add(tally, state)
  if tally.kind == 'distinct' then
    call('ZREMRANGEBYSCORE', state.key, '-inf', format('%d', now - tally.span))
    call('ZADD', state.key, 'GT', now_text, state.own)
  elseif not state.lapsed_total then
    -- No entry counts any more.
    return replace_all(tally, state, now_text .. ' ' .. state.text .. ' ' .. state.text)
  elseif not tally.lifetime then
    -- None will ever lapse, so one can stand for all.
    local total = state.last_total + state.own
    return replace_all(tally, state, entry_of(math.max(now, state.last_time), total, total))
  elseif state.own > 0 or state.last_time < now then
    append(state)
  end
  if tally.lifetime then
    call('PEXPIRE', state.key, tally.lifetime)
  end
end

local function differs_from(assumed, readings)
  local values, differs = {}, false
  for index, fact in ipairs(facts) do
    values[index] = fact.tally and readings[index] or not fact.tally and (readings[index] > now and 1 or 0)
    differs = differs or fact.is_assumed and values[index] ~= (assumed[index] ~= null and assumed[index])
  end
  for index, value in ipairs(values) do
    values[index] = value and format('%d', value) or '-'
  end
  return differs and table.concat(values, ' ')
end

-- One request at a time uses these, so that none has to make a table.
local states, readings = {}, {}
for index = 1, #tallies do
  states[index] = {}
end

-- `at` is the request's place among the details.
local function reset_tallies(at, first_tally)
  for index = 1, #tallies do
    local state, text = states[index], details[at + 1 + index]
    state.key, state.text = KEYS[first_tally + index - 1], text
    state.own = tallies[index].kind == 'distinct' and text or text and tonumber(text)
    state.lone, state.last_time, state.last_total, state.lapsed_total, state.own_time = false, false, 0, false, false
  end
end

-- Returns how many of the tallies exist.
local function load_tallies(first_tally)
  -- MGET takes a sorted set for no key.
  local lone, found = call('MGET', unpack(KEYS, first_tally, first_tally + #tallies - 1)), 0
  for index, state in ipairs(states) do
    local last = lone[index] or entry_at(state.key, '-1')
    if last then
      found, state.lone = found + 1, lone[index]
      if tallies[index].kind ~= 'distinct' then
        state.last_time, state.last_total = parse(last)
      end
    end
  end
  return found
end

-- The request's keys begin at `first`, and those of its tallies at `first_tally`.
local function decide(at, first, first_tally)
  local former_keys, _, restrictions, clauses, assumed = unpack(shapes[details[at]])
  -- Most requests are new and not restricted, which one command shows.
  local existing = call('EXISTS', unpack(KEYS, first, first_tally + #tallies - 1))
  reset_tallies(at, first_tally)
  local has_any = existing > 0 and (#tallies == 0 or existing > load_tallies(first_tally))
  local known = has_any and call('GET', KEYS[first])
  if known then
    return 'r' .. known
  elseif has_any and former_keys > 0 and call('EXISTS', unpack(KEYS, first + 1, first + former_keys)) > 0 then
    return 'f'
  elseif not is_trusted then
    return 'u'
  end

  local next_key = first + former_keys + 1
  for index = 1, #facts do
    local fact, reading = facts[index], restrictions[index]
    if fact.tally then
      local tally, state = tallies[fact.tally], states[fact.tally]
      reading = (tally.kind == 'distinct' and read_distinct or read_sum)(tally, state, fact.span)
      if tally.kind == 'sum' and state.own and state.last_total + state.own > MAX_TOTAL then
        return 'l'
      end
    elseif reading == true then
      reading, next_key = has_any and call('PEXPIRETIME', KEYS[next_key]) or 0, next_key + 1
      -- A key lasts through the millisecond of its expiry.
      reading = reading == -1 and NEVER or reading > 0 and math.max(reading, now + 1) or 0
    end
    readings[index] = reading
  end
  local actual = check.assumes and differs_from(assumed, readings)
  if actual then
    return 'a' .. actual
  end

  local reason, shadow_reason, retry_at = nil, nil, 0
  for index = 1, #clauses do
    local clause = clauses[index]
    local test, effect = clause[1], clause[2]
    local time = test[1] == 'restricted' and readings[test[2]] or holds_until(test, readings, states)
    if time > now then
      if effect == 'allow' then
        break
      elseif effect == 'deny' then
        reason, retry_at = reason or clause[3], math.max(retry_at, time)
      elseif effect == 'note' and not reason then
        shadow_reason = shadow_reason or clause[3]
      elseif not reason then
        return 'e' .. clause[3]
      end
    end
  end

  if not reason and not (shadow_reason and check.is_in_shadow) then
    for index = 1, #tallies do
      if states[index].own then
        add(tallies[index], states[index])
      end
    end
  end
  local outcome = reason and format('%d %d ', retry_at < NEVER and retry_at or 0, #reason) .. reason or '0 0 '
  local answer = details[at + 1] .. ' ' .. now_text .. ' ' .. outcome .. (shadow_reason or '')
  call('SET', KEYS[first], answer, 'PX', check.memory)
  return (reason or shadow_reason) and 'n' .. answer or 'y'
end

local has_replica = string.find(replication, 'state=online', 1, true) and may('WAIT', 0, 0)
local replies, first = { has_replica and '1' or '0', now_text }, 2
for at = 1, #details, 2 + #tallies do
  local shape = shapes[details[at]]
  local first_tally = first + 1 + shape[1] + shape[2]
  replies[#replies + 1] = decide(at, first, first_tally)
  first = first_tally + #tallies
end
return replies
