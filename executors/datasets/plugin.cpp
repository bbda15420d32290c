#include "file_dataset.hpp"

MUSTER_PLUGIN(registry) {
  muster::datasets::add_arrays(registry);
  muster::datasets::add_files(registry);
  muster::datasets::add_idx(registry);
  muster::datasets::add_images(registry);
  muster::datasets::add_libsvm(registry);
  muster::datasets::add_tables(registry);
}
