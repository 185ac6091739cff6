-- wrk's script for redirects. It takes a file of codes and a file of headers, and builds every
-- request before the clock starts. It has no response(), which would slow wrk more than the server.

local requests, count, sent = {}, 0, 0

function init(args)
  local headers = assert(io.open(args[2])):read("*a"):gsub("\n", "\r\n")
  local tail = " HTTP/1.1\r\n" .. headers .. "\r\n"
  collectgarbage("stop")
  for code in io.lines(args[1]) do
    requests[#requests + 1] = "GET /" .. code .. tail
  end
  count = #requests
end

function request()
  sent = sent % count + 1
  return requests[sent]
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
