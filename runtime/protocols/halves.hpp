#pragma once

#include "protocols/server_protocol.hpp"
#include "protocols/site_protocol.hpp"

namespace muster {

std::unique_ptr<SiteProtocol> unchanged_at_site(const SiteProtocolSetup& setup);
std::unique_ptr<ServerProtocol> unchanged_at_server();
std::unique_ptr<SiteProtocol> compression_at_site(const SiteProtocolSetup& setup);
std::unique_ptr<ServerProtocol> compression_at_server(const JobTerms& terms);

std::unique_ptr<SiteProtocol> masking_at_site(const SiteProtocolSetup& setup);
std::unique_ptr<ServerProtocol> masking_at_server(const JobTerms& terms, int controller);
std::unique_ptr<SiteProtocol> pair_masking_at_site(const SiteProtocolSetup& setup);
std::unique_ptr<ServerProtocol> pair_masking_at_server(const SecureAggregation& terms);

}  // namespace muster
