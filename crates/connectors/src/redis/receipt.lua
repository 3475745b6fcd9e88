-- Replaces a sink's receipt, which is "series count …", unless the shard has lost the one before.
-- KEYS[2]: the receipt. ARGV[2…]: the new one, its lifetime, and, unless it begins a series, the
-- series and least count of the one before.
if ARGV[4] then
  local series, count = string.match(redis.call('GET', KEYS[2]) or '', '^(%S+) (%d+)')
  if series ~= ARGV[4] or tonumber(count) < tonumber(ARGV[5]) then
    return 0
  end
end
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return 1
