#include "wire/limits.hpp"

#include <list>
#include <random>

#include <sys/socket.h>

#include "support/check.hpp"
#include "support/faulty_proxy.hpp"
#include "support/federation.hpp"
#include "wire/messages.pb.h"
#include "wire/proxy.hpp"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

TlsStream connect_as(const Federation& federation, const TlsContext& tls) {
  TlsStream stream(tls, dial({"127.0.0.1", federation.port()}));
  stream.connect("127.0.0.1");
  return stream;
}

void say(TlsStream& stream, const std::string& text) {
  stream.write(std::as_bytes(std::span(text)));
  stream.flush();
}

bool is_cut(const Descriptor& socket) {
  char letter = 0;
  const ssize_t count = recv(socket.get(), &letter, 1, MSG_DONTWAIT);
  return count == 0 || (count < 0 && errno != EAGAIN);
}

}  // namespace

TEST_CASE("with 500 stalled connections and a site sending garbage, an honest job finishes") {
  raise_descriptor_limit();
  Federation federation({.sites = 3, .server_yaml = "limits: {handshake_timeout: 10m}", .start = false});
  for (const char* name : {"server", "site-1", "site-2"}) federation.start(name);
  const Kit hostile = Kit::load(federation.kit("site-3"));
  const TlsContext tls(hostile);
  std::list<Descriptor> silent;
  std::list<TlsStream> halfway;
  while (silent.size() < 400) silent.push_back(dial({"127.0.0.1", federation.port()}));
  while (halfway.size() < 100)
    say(halfway.emplace_back(connect_as(federation, tls)), "POST /v1/site/fetch HTTP/1.1\r\nHo");

  std::atomic<int> sent = 0;
  const std::jthread garbage([&](const std::stop_token& stop) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same garbage each time
    const std::array paths{route::fetch, route::result, route::heartbeat, route::report, route::bundle, route::submit};
    for (Client client(hostile); !stop.stop_requested() && sent < 100'000; ++sent) {
      std::string bytes(random() % 9000, '\0');
      std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
      try {
        if (TlsStream raw = connect_as(federation, tls); sent % 2 == 0)
          say(raw, bytes);
        else
          client.call(paths.at(random() % paths.size()), {bytes, bytes}, stop);
      } catch (const Error&) {
        continue;
      }
    }
  });
  wait_until("the garbage flows", [&] { return sent > 20; });
  const Results results = federation.run_job(simple_job("type: shift", 2, 20));
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 20));
  CHECK_HAS(federation.admin({"job", "list"}).out, "completed");
  CHECK(std::ranges::none_of(silent, is_cut));
  CHECK(std::ranges::none_of(halfway, &TlsStream::closed_by_peer));
}

TEST_CASE("a handshake or headers that trickle in are cut, and so is the oldest of too many handshakes") {
  const Federation federation({.sites = 0, .server_yaml = "limits: {handshake_timeout: 1s}"});
  const Descriptor handshake = dial({"127.0.0.1", federation.port()});
  send(handshake.get(), "\x16\x03\x01\x3f\xff", 5, MSG_NOSIGNAL);
  wait_until("the handshake is cut",
             [&] { return send(handshake.get(), "\1", 1, MSG_NOSIGNAL) < 0 || is_cut(handshake); });
  TlsStream headers = connect_as(federation, TlsContext(Kit::load(federation.kit("member"))));
  int letters = 0;
  CHECK_THROWS_AS(wait_until("the headers are cut", [&] { return say(headers, "P"), ++letters == 8000; }),
                  NetworkError);

  const Federation narrow({.sites = 0, .server_yaml = "limits: {handshake_timeout: 10m, handshakes: 5}"});
  std::list<Descriptor> silent;
  while (silent.size() < 20) silent.push_back(dial({"127.0.0.1", narrow.port()}));
  CHECK(narrow.admin({"job", "list"}).code == 0);
  wait_until("the oldest are cut", [&] { return std::ranges::count_if(silent, is_cut) == 16; });
}

TEST_CASE("a participant's connections, request rate and control messages are limited, and nobody else's") {
  const Federation federation({.sites = 0, .server_yaml = "limits: {connections: 4, requests_per_second: 10}"});
  std::list<Client> clients;
  const auto another = [&] { clients.emplace_back(Kit::load(federation.kit("member"))).call(route::jobs, {}); };
  for (int open = 0; open < 4; ++open) another();
  CHECK_FAILS(another(), "member has more than 4 connections open");
  const auto hammer = [&] {
    for (int request = 0; request < 1000; ++request) clients.front().call(route::jobs, {});
  };
  CHECK_FAILS(hammer(), "member makes more than 10 requests a second");
  CHECK(federation.admin({"job", "list"}, "lead").code == 0);

  TlsStream stream = connect_as(federation, TlsContext(Kit::load(federation.kit("lead"))));
  say(stream, "POST /v1/admin/jobs HTTP/1.1\r\nMuster-Protocol: 2\r\nContent-Length: 70000\r\n\r\n");
  CHECK_HAS(receive_response(stream).message.control(), "the limit of 65536");
}

TEST_CASE("a result far larger than its model is refused before it is stored") {
  Federation federation({.sites = 1});
  const Results results = federation.run_job(simple_job("type: probe.faulty, fault: huge", 1),
                                             {"server.controllers.0.max_failed_rounds=1"});
  CHECK_HAS(results.summary["reason"], "limits.result_ratio");
  CHECK(results.rounds.at(0)["bytes"]["up"] == 0);
}

TEST_CASE("a site dials through HTTPS_PROXY unless NO_PROXY exempts the server, and a refusal is the proxy's") {
  Federation federation({.sites = 1, .start = false});
  federation.start("server");
  const FaultyProxy proxy(federation.port(), {.tunnel_for = "Basic YWRhOnBAc3M="});
  const auto through = [&](const std::string& user, const std::string& exempt) {
    return std::map<std::string, std::string>{
        {"https_proxy", ""},
        {"no_proxy", ""},
        {"NO_PROXY", exempt},
        {"HTTPS_PROXY", fmt::format("http://{}@127.0.0.1:{}/", user, proxy.port())}};
  };
  const Names list{program(), "job", "list", "--kit", federation.kit("admin")};
  const Ran refused = run({.command = list, .environment = through("ada:secret", "")});
  CHECK_HAS(refused.err, fmt::format("the proxy 127.0.0.1:{} (HTTPS_PROXY): it refused with 407", proxy.port()));
  CHECK(refused.err.find("secret") == std::string::npos);
  CHECK(run({.command = list, .environment = through("ada:secret", "example.org, 127.0.0.0/8")}).code == 0);
  CHECK(proxy.uploaded == 0);

  const Process site({.command = {program(), "site", "start", "--kit", federation.kit("site-1")},
                      .err = federation.folder() / "site.log",
                      .environment = through("ada:p%40ss", "")});
  CHECK(federation.run_job(simple_job("type: shift", 1, 1, 100'000)).summary["state"] == "completed");
  CHECK(proxy.uploaded > 400'000);
}

TEST_CASE("NO_PROXY takes names, domains, ports, addresses and networks") {
  for (const char* list :
       {"*", "FL.example.org", "a,.example.org", "a, example.org", "*.example.org", "fl.example.org:8443"})
    CHECK_MESSAGE(exempt_from_proxy({"fl.example.org", 8443}, list), list);
  for (const char* list : {"", "ample.org", "fl.example.org:443", "x.fl.example.org", ".", "10.0.0.0/8"})
    CHECK_MESSAGE(!exempt_from_proxy({"fl.example.org", 8443}, list), list);
  CHECK(exempt_from_proxy({"2001:db8::5", 1}, "2001:db8::/32"));
  CHECK(exempt_from_proxy({"2001:db8::5", 1}, "[2001:db8::5]:1"));
  CHECK_FALSE(exempt_from_proxy({"192.0.2.10", 1}, "2.10,192.0.3.0/24,192.0.2.10/99"));
}

}  // namespace muster::test
