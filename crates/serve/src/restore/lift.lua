-- Puts lift markers back, and deletes what they cover: a pipeline may have been quicker.
-- KEYS[2…]: each key and its marker. ARGV, for each key: the window_end that the lift reaches to, the
-- same as text, the marker's expiry, and whether the lift also ended what an operator had set.
-- Returns how many keys it deleted.
if state == 'restored' then
  return 0
end
local deleted = 0

-- Down to milliseconds, so that times compare as text.
local function digits(time)
  return string.sub(string.gsub(time, '%D', '') .. '000', 1, 17)
end

for index = 2, #KEYS, 2 do
  local key, marker = KEYS[index], KEYS[index + 1]
  local through, through_text, expiry, ends_manual = unpack(ARGV, 2 * index - 3, 2 * index)
  local is_json, row = pcall(cjson.decode, redis.pcall('GET', key))
  row = is_json and type(row) == 'table' and row or {}
  local window_end = row.window_end
  if type(window_end) == 'string' and digits(window_end) <= digits(through_text)
    or type(window_end) == 'number' and window_end <= tonumber(through)
    or ends_manual == '1' and row.rule == 'manual' then
    deleted = deleted + redis.call('DEL', key)
  end
  through = math.max(tonumber(through), tonumber(redis.call('GET', marker)) or 0)
  expiry = math.max(tonumber(expiry), redis.call('PEXPIRETIME', marker))
  redis.call('SET', marker, string.format('%d', through), 'PXAT', string.format('%d', expiry))
end
return deleted
