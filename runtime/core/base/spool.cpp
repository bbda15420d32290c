#include "core/base/spool.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "core/base/file.hpp"

namespace muster {

struct Spool::Space {
  explicit Space(File opened) : file(std::move(opened)) {}

  File file;
  std::mutex mutex;
  std::size_t in_memory = 0;
  std::size_t end = 0;
  /// Offsets of free extents, by size. Sizes are powers of two so that they can be reused; the file is sparse.
  std::multimap<std::size_t, std::size_t> free;
};

class Spool::MemorySlot final : public Slot {
 public:
  MemorySlot(std::shared_ptr<Space> space, std::size_t size) : space_(std::move(space)), bytes_(Bytes::allocate(size)) {
    space_->in_memory += size;
  }
  ~MemorySlot() override {
    const std::scoped_lock lock(space_->mutex);
    space_->in_memory -= bytes_.size();
  }
  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, bytes_.edit().subspan(offset).begin());
  }

 private:
  Bytes share(std::shared_ptr<Slot> self) override { return Bytes::borrow(bytes_.view(), std::move(self)); }

  std::shared_ptr<Space> space_;
  Bytes bytes_;
};

class Spool::FileSlot final : public Slot {
 public:
  FileSlot(std::shared_ptr<Space> space, std::size_t size) : space_(std::move(space)), size_(size) {
    if (auto extent = space_->free.extract(std::bit_ceil(size)))
      start_ = extent.mapped();
    else
      start_ = std::exchange(space_->end, space_->end + std::bit_ceil(size));
  }
  ~FileSlot() override {
    const std::scoped_lock lock(space_->mutex);
    space_->free.emplace(std::bit_ceil(size_), start_);
  }
  void write(std::size_t offset, std::span<const std::byte> bytes) override {
    space_->file.write(start_ + offset, bytes);
  }

 private:
  Bytes share(std::shared_ptr<Slot> self) override {
    const auto read = [this, self = std::move(self)](std::size_t offset, std::span<std::byte> out) {
      space_->file.read(start_ + offset, out);
    };
    return Bytes::lazy(size_, read, Bytes::Place{space_->file.descriptor(), start_});
  }

  std::shared_ptr<Space> space_;
  std::size_t size_;
  std::size_t start_ = 0;
};

Spool::Spool(const std::filesystem::path& folder) : space_(std::make_shared<Space>(File::unnamed(folder))) {}

std::shared_ptr<Spool::Slot> Spool::reserve(std::size_t size) {
  const std::scoped_lock lock(space_->mutex);
  if (size <= largest_in_memory && space_->in_memory + size <= total_in_memory)
    return std::make_shared<MemorySlot>(space_, size);
  return std::make_shared<FileSlot>(space_, size);
}

}  // namespace muster
