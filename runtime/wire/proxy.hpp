#pragma once

#include "wire/socket.hpp"

namespace muster {

/// Whether `no_proxy`, a list of names, domains, addresses and networks, has a server dialled directly.
bool exempt_from_proxy(const Endpoint& server, const std::string& no_proxy);

/// Dials through the proxy that HTTPS_PROXY names, unless NO_PROXY exempts the server, or the server is on loopback
/// and the proxy is not. Throws NetworkError, which says if the fault is the proxy's.
Descriptor dial_server(const Endpoint& server, const std::stop_token& stop);

}  // namespace muster
