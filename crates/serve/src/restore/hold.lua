-- Puts restrictions and open breakers back as a sink would: not over what lasts as long, nor if lifted.
-- KEYS[2…]: each key and its lift marker. ARGV, for each key: its value, expiry, and window_end or nothing.
if state == 'restored' then
  return 0
end
for index = 2, #KEYS, 2 do
  local key, lifted_through = KEYS[index], tonumber(redis.call('GET', KEYS[index + 1]))
  local value, expiry, window_end = unpack(ARGV, index / 2 * 3 - 2, index / 2 * 3)
  local is_lifted = lifted_through and window_end ~= '' and tonumber(window_end) <= lifted_through
  local current = redis.call('PEXPIRETIME', key)
  if not is_lifted and current ~= -1 and current < tonumber(expiry) then
    redis.call('SET', key, value, 'PXAT', expiry)
  end
end
return 1
