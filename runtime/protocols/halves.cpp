#include "protocols/halves.hpp"

namespace muster {

// Masks would hide which values are large, so compression comes before them.
std::vector<std::unique_ptr<SiteProtocol>> site_protocols(const SiteProtocolSetup& setup) {
  std::vector<std::unique_ptr<SiteProtocol>> halves;
  halves.push_back(unchanged_at_site(setup));
  halves.push_back(compression_at_site(setup));
  halves.push_back(masking_at_site(setup));
  halves.push_back(pair_masking_at_site(setup));
  return halves;
}

std::vector<std::unique_ptr<ServerProtocol>> server_protocols(const JobTerms& terms, int controller) {
  std::vector<std::unique_ptr<ServerProtocol>> halves;
  const auto secure = terms.secure_for(controller);
  halves.push_back(secure && secure->pairwise ? pair_masking_at_server(*secure) : masking_at_server(terms, controller));
  halves.push_back(compression_at_server(terms));
  halves.push_back(unchanged_at_server());
  return halves;
}

}  // namespace muster
