// XAES-256-GCM: AES-256-GCM under a key derived from half of a random 192-bit nonce, so that nonce
// collisions are negligible for up to 2^80 messages under one key. The first key in `options.keys`
// encrypts, and decryption tries each key.
//
// A message is the nonce, the ciphertext and the tag.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string_view>
#include <vector>

#include "patterns/options.h"

namespace mcsidecar {

class Cipher {
 public:
  static constexpr size_t kNonceSize = 24;
  static constexpr size_t kTagSize = 16;
  static constexpr size_t kOverhead = kNonceSize + kTagSize;

  explicit Cipher(const EncryptOptions& options);

  // Writes plaintext.size() + kOverhead bytes to `message`. Returns false if OpenSSL fails.
  bool encrypt(std::string_view plaintext, std::string_view associated_data, char* message);
  // Writes message.size() - kOverhead bytes to `plaintext`. Returns false if no key verifies it.
  bool decrypt(std::string_view message, std::string_view associated_data, char* plaintext);

 private:
  struct ContextDeleter {
    void operator()(EVP_CIPHER_CTX* context) const;
  };
  using Context = std::unique_ptr<EVP_CIPHER_CTX, ContextDeleter>;
  using Block = std::array<uint8_t, 16>;
  struct MasterKey {
    Context aes;
    Block cmac_mask{};
  };

  bool run_gcm(const MasterKey& key, bool encrypts, const uint8_t* nonce,
               std::string_view associated_data, std::string_view in, char* out);

  std::vector<MasterKey> keys_;
  Context gcm_;
};

}  // namespace mcsidecar
