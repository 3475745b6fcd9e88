-- For wrk, with the arguments AMOUNT [USER]. Each request is a claim of a new tag, and without USER of a new user.
local headers = { ["Content-Type"] = "application/json" }
local claim = '{"tag":"%s","op_id":"%012d","user_id":"%s","amount":%s,"device_id":"%012d","ip":"192.0.%d.%d"}'
local n, amount, user = 0, nil, nil

function init(arguments)
  amount, user = arguments[1], arguments[2] ~= "" and arguments[2] or nil
end

function request()
  n = n + 1
  local id = string.format("%012d", n)
  local body = claim:format(id, n, user or id, amount, n, math.floor(n / 256) % 256, n % 256)
  return wrk.format("POST", "/v1/risk/check", headers, body)
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%d %d %d %d", summary.requests, summary.duration, latency:percentile(99), failed))
end
