// A set of the bytes of one region. It takes memory only where it has members.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace warpcheck {

class ByteSet {
 public:
  explicit ByteSet(size_t size) : word_count_(size / 64 + 1) {}

  void clear() { words_.reset(); }

  // Returns how many were new.
  size_t insert(size_t begin, size_t end) {
    if (!words_) words_.reset(static_cast<uint64_t*>(calloc(word_count_, sizeof(uint64_t))));
    size_t added = 0;
    each_word(begin, end, [&](uint64_t& word, uint64_t mask) {
      added += word & mask ? __builtin_popcountll(mask & ~word)
                           : 64 - __builtin_clzll(mask) - __builtin_ctzll(mask);
      word |= mask;
    });
    return added;
  }

  void erase(size_t begin, size_t end) {
    each_word(begin, end, [](uint64_t& word, uint64_t mask) {
      if (word) word &= ~mask;
    });
  }

  // Adds those of `other` that lie in the range.
  void merge(const ByteSet& other, size_t begin, size_t end) {
    insert(0, 0);
    other.each_word(begin, end, [&](uint64_t& word, uint64_t mask) {
      if (word & mask) words_[&word - other.words_.get()] |= word & mask;
    });
  }

  bool holds(size_t begin, size_t end) const {
    bool all = bool(words_);
    each_word(begin, end, [&](uint64_t& word, uint64_t mask) { all &= (word & mask) == mask; });
    return all;
  }

  // Calls `visit` with the start of each stretch of 64 bytes that has a member.
  template <class Visit>
  void each_stretch(Visit visit) const {
    for (size_t at = 0; words_ && at < word_count_; ++at) {
      if (words_[at]) visit(at * 64);
    }
  }

 private:
  template <class Visit>
  void each_word(size_t begin, size_t end, Visit visit) const {
    while (words_ && begin < end) {
      const size_t count = std::min(end - begin, 64 - begin % 64);
      visit(words_[begin / 64], ~uint64_t(0) >> (64 - count) << begin % 64);
      begin += count;
    }
  }

  struct Free {
    void operator()(uint64_t* words) const { free(words); }
  };
  size_t word_count_;
  std::unique_ptr<uint64_t[], Free> words_;
};

}  // namespace warpcheck
