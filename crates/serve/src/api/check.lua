-- Decides a claim and remembers the answer, in one step. Times are Redis's, in epoch milliseconds.
--
-- KEYS[1]  the mark, for mark.lua
-- KEYS[2]  the answer: "amount reason retry_at"
-- KEYS[3]  the times of the user's latest allowed claims of this tag, oldest first
-- KEYS[4]  the user's allowed claims, oldest first: "time amount total". The last one's total is
--          the sum of the list, so that no claim has to add it up.
-- KEYS[5…] restrictions
-- ARGV: amount, frequency window, claims per tag, daily window, daily cap, how long an answer is
-- kept, and then for each restriction its reason and, unless it is among the keys, its PEXPIRETIME.
--
-- Returns the reason, when to retry (0 for no such time), whether the answer is a repeat, and whether
-- a replica is online. Returns nothing while restrictions may be missing.
local answer_key, tag_key, earned_key = KEYS[2], KEYS[3], KEYS[4]
local has_replica = string.find(replication, 'state=online', 1, true) and may('WAIT', 0, 0) and 1 or 0

local known = redis.call('GET', answer_key)
if known then
  local amount, reason, retry_at = string.match(known, '^(%d+) (%S+) (%d+)$')
  return { amount == ARGV[1] and reason or 'conflict', tonumber(retry_at), 1, has_replica }
elseif not is_trusted then
  return nil
end

local amount, frequency_window, max_claims = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local daily_window, daily_cap = tonumber(ARGV[4]), tonumber(ARGV[5])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- The first obstacle names the reason, and the one that lasts longest says when to retry.
local reason, retry_at = 'ok', 0
local function deny(why, ends)
  reason = reason == 'ok' and why or reason
  retry_at = math.max(retry_at, ends)
end

local next_key = 5
for at = 7, #ARGV, 2 do
  local expiry = tonumber(ARGV[at + 1])
  if not expiry then
    expiry, next_key = redis.call('PEXPIRETIME', KEYS[next_key]), next_key + 1
  end
  if expiry ~= -2 then
    deny(ARGV[at], expiry == -1 and math.huge or expiry)
  end
end

local oldest = redis.call('LINDEX', tag_key, -max_claims)
if oldest and oldest + frequency_window > now then
  deny('too_frequent', oldest + frequency_window)
end

local function parse(entry)
  local time, earned, total = string.match(entry, '^(%d+) (%d+) (%d+)$')
  return tonumber(time), tonumber(earned), tonumber(total)
end

-- Calls visit(time, amount) for the allowed claims, oldest first, until it returns true.
local function walk(visit)
  local first, count = 0, 2
  repeat
    local entries = redis.call('LRANGE', earned_key, first, first + count - 1)
    for _, entry in ipairs(entries) do
      if visit(parse(entry)) then
        return
      end
    end
    first, count = first + count, count * 4
  until #entries == 0
end

local total, last = 0, redis.call('LINDEX', earned_key, -1)
if last then
  local last_time, last_earned, lapsed
  last_time, last_earned, total = parse(last)
  walk(function(time, earned)
    if time + daily_window > now then
      return true
    end
    total, lapsed = total - earned, (lapsed or 0) + 1
  end)
  if lapsed then
    redis.call('LSET', earned_key, -1, string.format('%d %d %d', last_time, last_earned, total))
    redis.call('LTRIM', earned_key, lapsed, -1)
  end
end

local excess = total + amount - daily_cap
if amount > daily_cap then
  deny('daily_cap', math.huge)
elseif excess > 0 then
  deny('daily_cap', now)
  walk(function(time, earned)
    excess = excess - earned
    deny('daily_cap', time + daily_window)
    return excess <= 0
  end)
end

if reason == 'ok' then
  if redis.call('RPUSH', tag_key, string.format('%d', now)) > max_claims then
    redis.call('LTRIM', tag_key, -max_claims, -1)
  end
  redis.call('PEXPIRE', tag_key, ARGV[2])
  redis.call('RPUSH', earned_key, string.format('%d %d %d', now, amount, total + amount))
  redis.call('PEXPIRE', earned_key, ARGV[4])
end
retry_at = retry_at == math.huge and 0 or retry_at
redis.call('SET', answer_key, string.format('%s %s %d', ARGV[1], reason, retry_at), 'PX', ARGV[6])
return { reason, retry_at, 0, has_replica }
