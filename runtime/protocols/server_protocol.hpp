#pragma once

// The server's half of the result protocols. site_protocol.hpp says what they are.

#include <memory>
#include <optional>

#include "core/job/job_terms.hpp"
#include "core/tensor/unchanged.hpp"

namespace muster {

/// A filtered task on its way to being encoded.
struct OutgoingTask {
  const std::string& name;
  /// See Task::masked.
  bool masked = false;
  PayloadKind kind = PayloadKind::weights;
  std::vector<Tensor> tensors;
  /// How those of the tensors decode that no longer are what they stand for.
  PackedList packed;
  /// How much larger than the task its results may be.
  std::size_t extra_result_bytes = 0;
  /// Whether edges must forward its results one by one.
  bool opaque_to_edges = false;
};

/// A site's result, between being parsed and being filtered.
struct IncomingResult {
  const std::string& site;
  const Payload& task_data;
  /// Whether its task is masked, and the size of that task's tensors.
  bool masked = false;
  std::size_t task_bytes = 0;
  Payload payload;
  PackedList packed;
  /// What its contents must satisfy.
  Acceptance accept;
  /// Its tensors come later, from ServerProtocol::complete.
  bool pending = false;
  UnchangedList unchanged;
  /// It stands for what ServerProtocol::complete has given.
  bool is_mean = false;
};

/// One set of tensors that stands for those of several sites' results: their mean, or for `custom` results their sum.
struct SharedMean {
  /// In order of name.
  std::vector<std::string> sites;
  std::vector<Tensor> tensors;
  PackedList packed;
};

/// Hands one of a protocol's steps to these sites, of which `least` must answer. The results are in order of site.
/// `drops` says that a site which fails this step is left out of the result.
using AskStep = std::function<Outcome(Task step, const std::vector<std::string>& sites, std::size_t least, bool drops)>;

/// The server's half of a result protocol, for one attempt at a round. The controller's thread calls it.
class ServerProtocol {
 public:
  virtual ~ServerProtocol() = default;

  virtual void send(OutgoingTask& task) const = 0;
  /// Throws Error to refuse the result.
  virtual void receive(IncomingResult& result) = 0;

  /// Whether this task is one of the protocol's own steps, which pass no filter.
  virtual bool is_step(std::string_view /*task*/) const { return false; }
  /// See Round::agree_on_masks. Nothing if the protocol needs no keys beforehand.
  virtual std::optional<std::vector<std::string>> agree(const std::vector<std::string>& /*sites*/,
                                                        const AskStep& /*ask*/) {
    return std::nullopt;
  }
  /// Gets the tensors of results that it has left pending, from the sites that stay until the end. Nothing if these
  /// results are not such. Throws RoundFailed if too few stay.
  virtual std::optional<SharedMean> complete(const std::vector<Result>& /*results*/, const AskStep& /*ask*/) {
    return std::nullopt;
  }
};

/// The server's halves for the tasks of one controller, in the order in which a result passes them. That is the
/// reverse of the order at the site. `terms` must outlive them.
std::vector<std::unique_ptr<ServerProtocol>> server_protocols(const JobTerms& terms, int controller);

}  // namespace muster
