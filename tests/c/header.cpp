// The header is valid C++17, and its functions link with C linkage.
#include <nswatch.h>

int main() {
  const char *version = nullptr;
  return nsw_version(&version, nullptr) == NSW_OK && version != nullptr ? 0 : 1;
}
