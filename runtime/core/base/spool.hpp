#pragma once

#include <filesystem>
#include <memory>

#include <muster/bytes.hpp>

namespace muster {

/// Room for one job's results and tensors, so that memory grows neither with the model nor with the number of sites. It
/// gives memory up to a fixed total, and the rest in a few nameless files. Those are never synced, and their space is
/// reused from round to round. Safe from any thread.
class Spool {
 public:
  /// While one of these lives, Bytes::reserve and Tensor::allocate on its thread take their room from the spool.
  class Use {
   public:
    /// With null, they take memory.
    explicit Use(Spool* spool);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Spool* before_;
  };

  /// A larger result goes to a file, so that all results of a round are read in the same way.
  static constexpr std::size_t largest_result_in_memory = std::size_t{1} << 20U;
  /// This holds for results and for tensors, each.
  static constexpr std::size_t total_in_memory = std::size_t{32} << 20U;

  explicit Spool(const std::filesystem::path& folder);

  /// These are filled by Bytes::write. The room is held for as long as the bytes or a slice of them live.
  Bytes room_for_result(std::size_t size);
  Bytes room_for_tensor(std::size_t size);

 private:
  struct Space;
  class Extent;
  Bytes room(std::size_t size, std::size_t largest_in_memory, std::size_t Space::* in_memory);

  std::shared_ptr<Space> space_;
};

}  // namespace muster
