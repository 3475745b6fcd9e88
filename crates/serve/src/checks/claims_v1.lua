-- Moves a user's claims from the lists of release 0.1 into the sorted sets that decide.lua reads.
-- KEYS: the former answer, the former lists of "time amount total" and of a tag's times, and then the set
-- for each list. ARGV: the lifetime of each set, or nothing if the check has no use for it.
-- Returns the former answer, which stays where it is until it expires.
local MOVED = 'moved'
for index = 1, 2 do
  local list, set, lifetime = KEYS[1 + index], KEYS[3 + index], ARGV[index]
  local claims = redis.call('LRANGE', list, 0, -1)
  local has_claims = #claims > 0 and claims[1] ~= MOVED
  if has_claims and lifetime ~= '' then
    -- The set has entries only if servers of both releases have been running.
    local lone = redis.call('MGET', set)
    for _, entry in ipairs(lone[1] and lone or redis.call('ZRANGE', set, 0, -1)) do
      claims[#claims + 1] = string.gsub(entry, ' %d+', '', 1)
    end
    table.sort(claims)
    redis.call('DEL', set)
    local total, batch = 0, {}
    for place, claim in ipairs(claims) do
      local time, amount = string.match(claim, '^(%d+) ?(%d*)')
      total = total + (tonumber(amount) or 1)
      batch[#batch + 1] = string.format('%d', total)
      batch[#batch + 1] = string.format('%s %d %d', time, total, tonumber(amount) or 1)
      if #batch == 2000 or place == #claims then
        redis.call('ZADD', set, unpack(batch))
        batch = {}
      end
    end
    redis.call('PEXPIRE', set, lifetime)
  end
  if has_claims then
    redis.call('DEL', list)
    -- The lists of the user's other tags may be left, and only this key shows that.
    if index == 1 and ARGV[2] ~= '' then
      redis.call('RPUSH', list, MOVED)
      redis.call('PEXPIRE', list, ARGV[2])
    end
  end
end
return redis.call('GET', KEYS[1])
