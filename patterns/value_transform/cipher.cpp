#include "patterns/value_transform/cipher.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <stdexcept>

#include "proxy/base/string_util.h"

namespace mcsidecar {

namespace {

constexpr size_t kHalfNonceSize = Cipher::kNonceSize / 2;

bool update_cipher(EVP_CIPHER_CTX* context, uint8_t* out, const uint8_t* in, size_t size) {
  int written_bytes = 0;
  return size == 0 ||
         EVP_CipherUpdate(context, out, &written_bytes, in, static_cast<int>(size)) == 1;
}

}  // namespace

void Cipher::ContextDeleter::operator()(EVP_CIPHER_CTX* context) const {
  EVP_CIPHER_CTX_free(context);
}

Cipher::Cipher(const EncryptOptions& options) : gcm_(EVP_CIPHER_CTX_new()) {
  bool ok = EVP_EncryptInit_ex(gcm_.get(), EVP_aes_256_gcm(), nullptr, nullptr, nullptr) == 1;
  for (const EncryptOptions::Secret& secret : options.keys) {
    MasterKey& key = keys_.emplace_back(MasterKey{Context(EVP_CIPHER_CTX_new())});
    Block& mask = key.cmac_mask;
    ok = ok &&
         EVP_EncryptInit_ex(key.aes.get(), EVP_aes_256_ecb(), nullptr, secret.data(), nullptr) ==
             1 &&
         update_cipher(key.aes.get(), mask.data(), mask.data(), mask.size());
    // CMAC's first subkey: the encryption of zero, doubled.
    const int reduction = (mask.front() >> 7) * 0x87;
    for (size_t index = 0; index + 1 < mask.size(); ++index) {
      mask[index] = static_cast<uint8_t>(mask[index] << 1 | mask[index + 1] >> 7);
    }
    mask.back() = static_cast<uint8_t>(mask.back() << 1 ^ reduction);
  }
  if (!ok) throw std::runtime_error("OpenSSL does not provide AES-256");
}

bool Cipher::encrypt(std::string_view plaintext, std::string_view associated_data, char* message) {
  char* tag = message + kNonceSize + plaintext.size();
  int written_bytes = 0;
  return RAND_bytes(as_bytes(message), kNonceSize) == 1 &&
         run_gcm(keys_.front(), true, as_bytes(message), associated_data, plaintext,
                 message + kNonceSize) &&
         EVP_CipherFinal_ex(gcm_.get(), as_bytes(tag), &written_bytes) == 1 &&
         EVP_CIPHER_CTX_ctrl(gcm_.get(), EVP_CTRL_AEAD_GET_TAG, kTagSize, tag) == 1;
}

bool Cipher::decrypt(std::string_view message, std::string_view associated_data, char* plaintext) {
  const std::string_view ciphertext = message.substr(kNonceSize, message.size() - kOverhead);
  Block tag{};
  std::ranges::copy(message.substr(message.size() - kTagSize), tag.begin());
  return std::ranges::any_of(keys_, [&](const MasterKey& key) {
    int written_bytes = 0;
    return run_gcm(key, false, as_bytes(message), associated_data, ciphertext, plaintext) &&
           EVP_CIPHER_CTX_ctrl(gcm_.get(), EVP_CTRL_AEAD_SET_TAG, kTagSize, tag.data()) == 1 &&
           EVP_CipherFinal_ex(gcm_.get(), tag.data(), &written_bytes) == 1;
  });
}

bool Cipher::run_gcm(const MasterKey& key, bool encrypts, const uint8_t* nonce,
                     std::string_view associated_data, std::string_view in, char* out) {
  EncryptOptions::Secret derived{};
  for (size_t half = 0; half < 2; ++half) {
    Block block{0, static_cast<uint8_t>(half + 1), 'X', 0};
    std::copy_n(nonce, kHalfNonceSize, block.end() - kHalfNonceSize);
    std::ranges::transform(block, key.cmac_mask, derived.data() + half * block.size(),
                           std::bit_xor());
  }
  const bool ok = update_cipher(key.aes.get(), derived.data(), derived.data(), derived.size()) &&
                  EVP_CipherInit_ex(gcm_.get(), nullptr, nullptr, derived.data(),
                                    nonce + kHalfNonceSize, encrypts ? 1 : 0) == 1;
  OPENSSL_cleanse(derived.data(), derived.size());
  return ok &&
         update_cipher(gcm_.get(), nullptr, as_bytes(associated_data), associated_data.size()) &&
         update_cipher(gcm_.get(), as_bytes(out), as_bytes(in), in.size());
}

}  // namespace mcsidecar
