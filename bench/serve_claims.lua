-- For wrk: each request is a new user's claim, so that each takes the script's longest usual path.
local headers = { ["Content-Type"] = "application/json" }
local claim = '{"tag":"spin","op_id":"%012d","user_id":"%012d","amount":10,"device_id":"%012d","ip":"10.0.%d.%d"}'
local n = 0

function request()
  n = n + 1
  return wrk.format("POST", "/v1/risk/check", headers, claim:format(n, n, n, math.floor(n / 256) % 256, n % 256))
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%d %d %d %d", summary.requests, summary.duration, latency:percentile(99), failed))
end
