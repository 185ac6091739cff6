-- wrk's script for redirects. It takes a file of codes, one a line, and a file of what follows the
-- code in each visitor's request. It has no response(), which would slow wrk more than the server.

local trace, next_code
local tails, sent = {}, 0

function init(args)
  trace = assert(io.open(args[1])):read("*a")
  for tail in assert(io.open(args[2])):read("*a"):gmatch(".-\r\n\r\n") do
    tails[#tails + 1] = tail
  end
end

function request()
  local code = next_code and next_code()
  if not code then
    next_code = trace:gmatch("[^\n]+")
    code = next_code()
  end
  sent = sent % #tails + 1
  return "GET /" .. code .. tails[sent]
end

function done(summary, latency)
  local errors = summary.errors
  local redirected = summary.requests - errors.status
  print(string.format(
    '{"done": %d, "failed": %d, "rate": %f, "p50": %f, "p99": %f, "p999": %f}',
    redirected, errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    redirected / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency:percentile(99.9) / 1e3))
end
