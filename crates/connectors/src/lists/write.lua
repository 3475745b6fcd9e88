-- Keeps each edit unless its entry has a later one, and gives it the next place in the order.
-- KEYS: the head, the order and the edits. ARGV: each entry's name, and its edit as JSON.
for index = 1, #ARGV, 2 do
  local entry, text = ARGV[index], ARGV[index + 1]
  local known = redis.call('HGET', KEYS[3], entry)
  local old, new = known and cjson.decode(known), known and cjson.decode(text)
  if not known or old.edited_at_ms < new.edited_at_ms or old.edited_at_ms == new.edited_at_ms and old.id < new.id then
    redis.call('HSET', KEYS[3], entry, text)
    redis.call('ZADD', KEYS[2], redis.call('HINCRBY', KEYS[1], 'last', 1), entry)
  end
end
return 1
