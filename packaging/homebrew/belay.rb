# Builds from the git repository in HOMEBREW_BELAY_GIT. See docs/operations.md.
class Belay < Formula
  desc "Undo and safe edits for directories that AI agents work in"
  license "MIT"
  head ENV.fetch("HOMEBREW_BELAY_GIT", ""), branch: "main", using: :git

  depends_on "rust" => :build

  def install
    system "cargo", "install", *std_cargo_args
    generate_completions_from_executable(bin/"belay", "completions")
    man1.mkpath
    system bin/"belay", "man", man1
    (man1/"belayd.1").write Utils.safe_popen_read(bin/"belayd", "--man")
  end

  def caveats
    "To start the daemon at login, run: belay service install"
  end

  test do
    assert_match "Every file is back", shell_output("#{bin}/belay demo")
  end
end
