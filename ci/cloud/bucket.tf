# The job's files in input/, and what comes back in results/.

locals {
  processor = local.is_arm ? "aarch64" : "x86_64"
  build     = "${path.module}/../../build"
  given = { for name, file in { wheel = var.wheel, bundle = var.bundle } :
    name => startswith(pathexpand(file), "/") ? pathexpand(file) : "${path.cwd}/${file}" if file != null
  }
  wheel   = try(local.given.wheel, "${local.build}/${one(fileset(local.build, "packages*/*_${local.processor}.whl"))}", "none")
  matches = { for name in toset(var.files) : name => fileset(path.cwd, length(fileset(path.cwd, name)) > 0 ? name : "${name}/**") }
  input = merge(
    { for file in setunion([], values(local.matches)...) : file => "${path.cwd}/${file}" },
    { for name, file in local.given : "bundle.zip" => file if name == "bundle" },
    { (basename(local.wheel)) = local.wheel },
  )
}

# `destroy` leaves it while it holds results. Everything else waits for it, so bad input makes nothing.
resource "aws_s3_bucket" "job" {
  bucket_prefix = "crashrate-"

  lifecycle {
    precondition {
      condition     = var.bundle != null || length(var.arguments) > 0
      error_message = "Give a `bundle` to replay, or the `arguments` of `crashrate run`."
    }
    precondition {
      condition     = var.bundle == null || try(fileexists(local.given.bundle), false)
      error_message = "There is no file at `bundle`."
    }
    precondition {
      condition     = fileexists(local.wheel) && can(regex("^crashrate-.*_${local.processor}\\.whl$", basename(local.wheel)))
      error_message = "${var.instance_type} needs crashrate's wheel for ${local.processor}. Run `ci/package ${local.processor}`, or set `wheel`."
    }
    precondition {
      condition     = alltrue([for found in local.matches : length(found) > 0])
      error_message = "No file is at ${join(", ", [for name, found in local.matches : name if length(found) == 0])}."
    }
  }
}

resource "aws_s3_bucket_public_access_block" "job" {
  bucket                  = aws_s3_bucket.job.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
  skip_destroy            = true # It lasts as long as the bucket.
}

# The state holds each file's path and hash, and not its content.
resource "aws_s3_object" "input" {
  for_each    = local.input
  bucket      = aws_s3_bucket_public_access_block.job.bucket
  key         = "input/${each.key}"
  source      = each.value
  source_hash = filesha256(each.value)
}

output "results" {
  description = "Each run of the job leaves a folder here."
  value       = "s3://${aws_s3_bucket.job.id}/results"
}
