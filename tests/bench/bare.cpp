#include "bench/bare.hpp"

#include <future>

#include <fcntl.h>
#include <unistd.h>

#include "core/base/clock.hpp"
#include "wire/https_server.hpp"

namespace muster::bench {
namespace {

void pump(TlsStream& stream, std::size_t bytes, bool sending) {
  std::vector<std::byte> buffer(std::size_t{256} << 10U);
  for (std::size_t done = 0; done < bytes; done += buffer.size()) {
    const auto part = std::span(buffer).first(std::min(buffer.size(), bytes - done));
    if (sending)
      stream.write(part);
    else
      stream.read(part);
  }
  stream.flush();
}

double median_of(int count, const std::function<void()>& work) {
  std::vector<double> times(count);
  for (double& time : times) time = seconds(work);
  return median(times);
}

}  // namespace

double seconds(const std::function<void()>& work) {
  const Instant began = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - began).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

double bare_request(const test::Federation& kits) {
  struct : Service {
    std::size_t screen(const Identity& /*peer*/, const std::string& /*route*/) override { return 0; }
    Outgoing answer(Request& /*request*/) override { return {}; }
  } silent;
  const HttpsServer server(Kit::load(kits.kit("server")), Listener({"127.0.0.1"}, 0), {.requests_per_second = 1e9},
                           silent, {});
  Kit kit = Kit::load(kits.kit("site-1"));
  kit.servers.at(0).port = server.port();
  Client client(kit);
  return median_of(5000, [&] { client.call("/", {}); });
}

double small_sync(const std::filesystem::path& folder) {
  const Descriptor file(open((folder / "sync").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  return median_of(500, [&] {
    if (write(file.get(), "sync", 4) != 4 || fsync(file.get()) != 0) throw_system_error("cannot sync");
  });
}

double bare_transfer(const test::Federation& kits, int sites, std::size_t bytes) {
  const TlsContext serving(Kit::load(kits.kit("server")));
  const TlsContext dialling(Kit::load(kits.kit("site-1")));
  Listener listener({"127.0.0.1"}, 0);
  std::vector<std::pair<TlsStream, TlsStream>> links;
  for (int site = 0; site < sites; ++site) {
    TlsStream client(dialling, dial({"127.0.0.1", listener.port()}));
    TlsStream server(serving, std::move(listener.accept({})->socket));
    auto accepted = std::async(std::launch::async, [&] { server.accept(); });
    client.connect("127.0.0.1");
    accepted.get();
    links.emplace_back(std::move(server), std::move(client));
  }
  const auto round = [&](bool at_once) {
    std::vector<std::jthread> ends;
    for (auto& [server, client] : links) {
      for (TlsStream* stream : {&server, &client}) {
        ends.emplace_back([stream, bytes, first_sends = stream == &server] {
          pump(*stream, bytes, first_sends);
          pump(*stream, bytes, !first_sends);
        });
      }
      if (!at_once) ends.clear();
    }
  };
  double fastest = std::numeric_limits<double>::max();
  for (int turn = 0; turn < 6; ++turn) fastest = std::min(fastest, seconds([&] { round(turn % 2 == 0); }));
  return fastest;
}

}  // namespace muster::bench
