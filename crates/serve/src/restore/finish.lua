-- Gives the mark the state ARGV[2], unless the slot has lost its data again since begin.lua returned
-- the mark ARGV[1]. Another server may have changed the state meanwhile, but not the token.
local rest = string.match(ARGV[1], ' .*')
if not state or state == 'restored' or string.match(mark, ' .*') ~= rest then
  return 0
end
redis.call('SET', KEYS[1], ARGV[2] .. rest)
return 1
