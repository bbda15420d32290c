#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include <muster/bytes.hpp>

namespace muster {

/// Where results wait to be aggregated: small ones in memory, up to a fixed total, and the rest in one nameless file.
/// The file is never synced, and its space is reused from round to round. Safe from any thread.
class Spool {
 public:
  /// Room for one result, held for as long as the slot or any of its bytes live.
  class Slot {
   public:
    virtual ~Slot() = default;
    virtual void write(std::size_t offset, std::span<const std::byte> bytes) = 0;
    /// Its contents, once all are written.
    static Bytes contents(const std::shared_ptr<Slot>& slot) { return slot->share(slot); }

   private:
    virtual Bytes share(std::shared_ptr<Slot> self) = 0;
  };

  static constexpr std::size_t largest_in_memory = std::size_t{1} << 20U;
  static constexpr std::size_t total_in_memory = std::size_t{32} << 20U;

  explicit Spool(const std::filesystem::path& folder);
  std::shared_ptr<Slot> reserve(std::size_t size);

 private:
  struct Space;
  class MemorySlot;
  class FileSlot;
  std::shared_ptr<Space> space_;
};

}  // namespace muster
